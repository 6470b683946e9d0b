settings:
  grade.l2: [null, 10.0, 1.0, 0.1, 0.01, 0.001]
