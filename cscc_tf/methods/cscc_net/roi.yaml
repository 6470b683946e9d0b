# The area head of the `fast` recipe. Every trial reads the same cached features.
settings:
  area.l2: {min: 0.0003, max: 10, scale: log, points: 6}
  area.tiles_per_slide: [256, 64, 1024]
budget: {setting: area.tiles_per_slide, max: 256}
