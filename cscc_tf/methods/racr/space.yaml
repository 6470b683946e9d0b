settings:
  grade.edges: [learnt, fixed, none]
  grade.graph.links: {values: [both, spatial], when: {grade.edges: [learnt, fixed]}}
  grade.inter_weight: [0.5, 0.0, 0.25, 1.0]
  grade.intra_weight: [0.25, 0.0, 0.1, 0.5]
