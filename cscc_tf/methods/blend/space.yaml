settings:
  grade.blend.centre_shift: [4.0, 0.0, 2.0, 6.0]
  grade.blend.tiles: [null, 8, 128]
  grade.blend.dropout: [0.25, 0.1, 0.5]
  grade.blend.learning_rate: [0.002, 0.0005, 0.005]
