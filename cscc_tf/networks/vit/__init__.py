"""Vision transformers in timm's and transformers' formats, as OpenVINO graphs and as a Keras layer."""
