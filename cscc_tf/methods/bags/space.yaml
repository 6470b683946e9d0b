# What all networks share. The search also tries each model, with the space.yaml of its own folder.
settings:
  grade.learning_rate: {min: 0.00003, max: 0.003, scale: log}
  grade.width: [null, 128, 256, 512]
  grade.dropout: [null, 0.0, 0.25, 0.5]
search_only:
  grade.members: 1
budget: {setting: epochs, max: 60}
