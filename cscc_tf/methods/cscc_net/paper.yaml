# Either cSCCNet network with all layers trained: the authors' search and the variants in their paper
# (Peleva et al., npj Precision Oncology 2025). It is for GPUs.
settings:
  backbone: [ResNet50, ResNet101, ResNet50V2, InceptionV3, MobileNetV2, VGG16]
  finetune.learning_rate: [0.0001, 0.001, 0.01]
  finetune.dropout: [0.2, 0.15, 0.1]
  tile.size: [512, 256]
  stain.method: [macenko, none]
  pretrained: [true, false]
fixed:
  recipe: paper
search_only:
  finetune.input_size: 128
  finetune.augmentation: mild
  finetune.decay: 0.0001
  finetune.patience: 5
budget: {setting: epochs, max: 20}
