# The risk head of the `fast` recipe. Every trial reads the same cached features and area scores.
settings:
  risk.l2: {min: 0.001, max: 30, scale: log, points: 6}
  risk.tiles_per_tumour: [500, 150, 50]
  risk.aggregate: [median, mean, p75, p90]
budget: {setting: risk.tiles_per_tumour, max: 500}
