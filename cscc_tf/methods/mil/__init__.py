"""What the multiple-instance networks share: base class, batches and the training loop."""
