# `sdc list` shows the presets, and `sdc run NAME` copies one here.
compute: {}  # where the work runs; changing it reruns nothing
sources:
  gaussians: {}
  digits: {}
experiments:
  gaussians:
    study: mosaic
    data: {path: data/gaussians, segments: 9, train: 3000, validation: 1000, test: 3000, seed: 0}
    train:
      variants: [SM-0, SM-2, SpMax-2, SSM-2]
      seeds: [0, 1, 2, 3, 4]
      epochs: 200
      lr: [0.003]
      focus_bias: false  # as in the authors' code; with biases and standardised inputs, FT is 100
      classifier_bias: true
      standardise: false
    score: {examples: 1000}
  digits:
    study: mosaic
    data:
      path: data/digits
      foreground: [0, 1, 2]
      segments: 9
      train: 3000
      validation: 1000
      test: 3000
      validation_share: 0.2
      seed: 0
    train:
      variants: [SM-0, ER-0, SpMax-0, SSM-0, HA-0]
      seeds: [0, 1, 2, 3, 4]
      epochs: 30
      lr: [0.003]
      focus_widths: []  # a linear focus, as in the paper's error modes; [50, 50] narrows the gap
    score: {examples: 1000}
