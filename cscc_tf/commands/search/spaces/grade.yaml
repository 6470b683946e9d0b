# RACR-MIL and its baselines. Every trial reads the same cached features.
settings:
  grade.model: [racr, abmil, gated_abmil, clam_mb, dsmil, patchgcn, transmil, mean, max]
  grade.learning_rate: {min: 0.00003, max: 0.003, scale: log}
  grade.width: [null, 64, 128, 256]
  grade.dropout: [null, 0.0, 0.25, 0.5]
  grade.edges: {values: [learnt, fixed, none], when: {grade.model: [racr]}}
  grade.graph.links: {values: [both, spatial], when: {grade.edges: [learnt, fixed]}}
  grade.inter_weight: {values: [0.5, 0.0, 0.25, 1.0], when: {grade.model: [racr]}}
  grade.intra_weight: {values: [0.25, 0.0, 0.1, 0.5], when: {grade.model: [racr]}}
search_only:
  grade.members: 1
budget: {setting: epochs, max: 60}
