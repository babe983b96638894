gaussians:
  about: Points in the plane, with the paper's networks and a short training
  cost: 2 min on 2 cores
  source: gaussians
  default: true
  experiment:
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

gaussians-paper:
  about: Table 1 of the paper's supplement
  cost: 20 min on 2 cores
  source: gaussians
  experiment:
    study: mosaic
    data: {path: data/gaussians, segments: 9, train: 3000, validation: 1000, test: 3000, seed: 0}
    train:
      variants: [SM-0, ER-0, SpMax-0, SSM-0, HA-0, SM-2, ER-2, SpMax-2, SSM-2, HA-2]
      seeds: [0, 1, 2, 3, 4]
      epochs: 2500
      stop_loss: 0.01
      batch_size: 250
      lr: [0.001]  # the paper searches [0.0005, 0.001, 0.003]
      entropy_weight: [0.001, 0.003, 0.005]
      focus_widths: [50, 50]
      classifier_widths: [50]
      focus_bias: false
      classifier_bias: true
      standardise: false
    score: {examples: 1000}

gaussians-noise:
  about: A sweep of the points' deviation, against the Bayes rule
  cost: 3 min on 2 cores
  source: gaussians
  experiment:
    study: mosaic
    data: {path: data/gaussians, noise: [0.1, 0.3, 0.5, 0.8], train: 3000, validation: 1000, test: 3000}
    train:
      variants: [SM-2, Warm-2]
      seeds: [0, 1, 2, 3, 4]
      epochs: 60
      lr: [0.003]
    score: {examples: 1000}

line:
  about: Two segments of one number each, the smallest case
  cost: 1 min on 2 cores
  source: line
  experiment:
    study: mosaic
    data: {path: data/line, segments: 2, train: 2000, validation: 500, test: 2000, seed: 0}
    train:
      variants: [SM-0, ER-0, SpMax-0, SSM-0, HA-0]
      seeds: [0, 1, 2, 3, 4]
      epochs: 50
      lr: [0.003, 0.01]
      focus_widths: []  # a linear focus
    score: {examples: 1000}

error-mode-1:
  about: Three boxes beside the background; softmax overlooks a class
  cost: 2 min on 2 cores
  source: error-mode-1
  experiment:
    study: mosaic
    data: {path: data/error-mode-1, segments: 9, train: 3000, validation: 1000, test: 3000, seed: 0}
    train:
      variants: [SM-0, SM-2, LVML-0, Warm-0, Warm-2]
      seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
      epochs: 60
      lr: [0.003]
      standardise: false  # as in the paper; with true, softmax fails less often
    score: {examples: 1000}

error-mode-2:
  about: Boxes on both sides of the background; softmax overlooks a class
  cost: 2 min on 2 cores
  source: error-mode-2
  experiment:
    study: mosaic
    data: {path: data/error-mode-2, segments: 9, train: 3000, validation: 1000, test: 3000, seed: 0}
    train:
      variants: [SM-0, SM-2, LVML-0, Warm-0, Warm-2]
      seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
      epochs: 60
      lr: [0.003]
      standardise: false  # as in the paper; with true, softmax fails less often
    score: {examples: 1000}

error-mode-3:
  about: Six small boxes in a column; softmax overlooks a class
  cost: 2 min on 2 cores
  source: error-mode-3
  experiment:
    study: mosaic
    data: {path: data/error-mode-3, segments: 9, train: 3000, validation: 1000, test: 3000, seed: 0}
    train:
      variants: [SM-0, SM-2, LVML-0, Warm-0, Warm-2]
      seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
      epochs: 60
      lr: [0.003]
      standardise: false  # as in the paper; with true, softmax fails less often
    score: {examples: 1000}

error-mode-1-paper:
  about: The first error mode as the authors train it, with linear networks and SGD
  cost: 1 min on 2 cores
  source: error-mode-1
  experiment:
    study: mosaic
    data: {path: data/error-mode-1, segments: 9, train: 3000, validation: 1000, test: 1000, seed: 0}
    train:
      variants: [SM-0, Warm-0, Contrast-0]
      seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
      epochs: 100
      optimiser: sgd
      lr: [0.01]
      focus_widths: []
      classifier_widths: []
      standardise: false
    score: {examples: 1000}

error-mode-2-paper:
  about: The second, likewise
  cost: 1 min on 2 cores
  source: error-mode-2
  experiment:
    study: mosaic
    data: {path: data/error-mode-2, segments: 9, train: 3000, validation: 1000, test: 1000, seed: 0}
    train:
      variants: [SM-0, Warm-0, Contrast-0]
      seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
      epochs: 100
      optimiser: sgd
      lr: [0.01]
      focus_widths: []
      classifier_widths: []
      standardise: false
    score: {examples: 1000}

error-mode-3-paper:
  about: The third, with their linear focus, small MLP and Adam
  cost: 1 min on 2 cores
  source: error-mode-3
  experiment:
    study: mosaic
    data: {path: data/error-mode-3, segments: 9, train: 3000, validation: 1000, test: 1000, seed: 0}
    train:
      variants: [SM-0, Warm-0, Contrast-0]
      seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
      epochs: 150
      optimiser: adam
      lr: [0.01]
      focus_widths: []
      classifier_widths: [20, 20]
      standardise: false
    score: {examples: 1000}

digits:
  about: scikit-learn's 8×8 digits; 0, 1 and 2 are the foreground
  cost: 1 min on 2 cores
  source: digits
  default: true
  experiment:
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

mnist:
  about: MNIST; 0, 1 and 2 are the foreground
  cost: 3 min on 2 cores
  source: mnist
  experiment:
    study: mosaic
    data:
      path: data/mnist
      format: mnist
      foreground: [0, 1, 2]
      segments: 9
      train: 10000
      validation: 1000
      test: 3000
      seed: 0
    train:
      variants: [SM-4, ER-4, SpMax-4, SSM-4, HA-4]
      seeds: [0, 1, 2]
      epochs: 3
      batch_size: 100
      lr: [0.003]
      schedule: cosine
      focus_channels: [8, 16, 32]
      focus_widths: [64]
      shared_backgrounds: 150  # a batch reuses this many background images; 0 turns it off
    score: {examples: 1000}

fashion:
  about: Fashion-MNIST; pullover, coat and sandal are the foreground
  cost: 1 min on 2 cores
  source: fashion-mnist
  experiment:
    study: mosaic
    data:
      path: data/fashion-mnist
      format: fashion-mnist
      foreground: [pullover, coat, sandal]
      segments: 9
      train: 10000
      validation: 1000
      test: 3000
      seed: 0
    train:
      variants: [SM-4, Contrast-4]
      seeds: [0, 1, 2]
      epochs: 3
      batch_size: 100
      lr: [0.003]
      schedule: cosine
      focus_channels: [8, 16, 32]
      focus_widths: [64]
      shared_backgrounds: 150  # a batch reuses this many background images; 0 turns it off
    score: {examples: 1000}

cifar:
  about: CIFAR-10 with a small CNN; plane, car and bird are the foreground
  cost: 10 min on 2 cores
  source: cifar10
  experiment:
    study: mosaic
    data:
      path: data/cifar10
      format: cifar10
      foreground: [airplane, automobile, bird]
      segments: 9
      train: 10000
      validation: 1000
      test: 2000
      seed: 0
    train:
      variants: [SM-4, Contrast-4]
      seeds: [0, 1, 2]
      epochs: 13
      batch_size: 50
      lr: [0.003]
      schedule: cosine
      focus_channels: [16, 32, 64, 64]
      focus_widths: []
      classifier_widths: [64]
      shared_backgrounds: 64  # a batch reuses this many background images; 0 turns it off
      refills: 8  # and then shows each foreground among this many draws of them
      flip: true
      shift: 2
    score: {examples: 1000}

cifar-features:
  about: CIFAR-10 over a frozen DINOv2-S, with every mechanism
  cost: 12 min on 2 cores
  source: cifar10
  experiment:
    study: mosaic
    data:
      path: data/cifar10
      format: cifar10
      backbone: vit_small_patch14_dinov2.lvd142m
      image_size: 84
      foreground: [airplane, automobile, bird]
      segments: 9
      train: 10000
      validation: 2000
      test: 3000
      seed: 0
    train:
      variants: [SM-0, ER-0, SpMax-0, SSM-0, HA-0, Ent15-0, LVML-0, Hybrid-0, Gated-0, Warm-0, Contrast-0, Uniform-0, Oracle-0]
      seeds: [10, 11, 12, 13, 14]  # the recipe was chosen on the validation split, with seeds 0 and 1
      epochs: 6
      batch_size: 100
      lr: [0.003]
      schedule: cosine
      focus_widths: [256]
      classifier_widths: [64]
      shared_backgrounds: 300  # a batch reuses this many background images; 0 turns it off
    score: {examples: 1000}

cifar100:
  about: CIFAR-100 with the same CNN; five classes are the foreground
  cost: 10 min on 2 cores
  source: cifar100
  experiment:
    study: mosaic
    data:
      path: data/cifar100
      format: cifar100
      foreground: [apple, bicycle, butterfly, castle, sunflower]
      segments: 9
      train: 10000
      validation: 1000
      test: 2000
      seed: 0
    train:
      variants: [SM-4, Contrast-4]
      seeds: [0, 1, 2]
      epochs: 13
      batch_size: 50
      lr: [0.003]
      schedule: cosine
      focus_channels: [16, 32, 64, 64]
      focus_widths: []
      classifier_widths: [64]
      shared_backgrounds: 64  # a batch reuses this many background images; 0 turns it off
      refills: 8  # and then shows each foreground among this many draws of them
      flip: true
      shift: 2
    score: {examples: 1000}

images:
  about: Your own images, in a folder for each class; give it with --data
  cost: 10 min on 2 cores
  experiment:
    study: mosaic
    data:
      path: data/images
      format: folder
      image_size: 32
      foreground: null  # such as [cat, dog]; by default the first three classes
      segments: 9
      train: 5000
      validation: 1000
      test: 2000
      validation_share: 0.15
      seed: 0
    train:
      variants: [SM-4, Contrast-4]
      seeds: [0, 1, 2]
      epochs: 10
      batch_size: 50
      lr: [0.003]
      schedule: cosine
      focus_channels: [16, 32, 64, 64]
      focus_widths: []
      classifier_widths: [64]
      shared_backgrounds: 64  # a batch reuses this many background images; 0 turns it off
      refills: 8  # and then shows each foreground among this many draws of them
      flip: false  # true if a mirror image keeps its class
      shift: 2
    score: {examples: 1000}

cifar-paper:
  about: The paper's CIFAR-SDC, with its networks and its whole search
  cost: 3500 core-hours
  source: cifar10
  experiment:
    study: mosaic
    data:
      path: data/cifar10
      format: cifar10
      foreground: [airplane, automobile, bird]
      segments: 9
      train: 30000
      validation: 5000
      test: 10000
      test_seen: 10000  # new mosaics of the training images, which is how the paper tests
      seed: 0
    train:
      variants: [SM-0, ER-0, SpMax-0, SSM-0, HA-0, SM-6, ER-6, SpMax-6, SSM-6, HA-6]
      seeds: [0, 1, 2]
      epochs: 50
      batch_size: 250
      lr: [0.0005, 0.001, 0.003]
      entropy_weight: [0.001, 0.003, 0.005]
      focus_channels: [32, 64, 64, 128, 256, 256]
      focus_widths: [64, 32, 10]
      classifier_channels: [128, 128, 256, 256, 512, 512]
      classifier_widths: [128]
      pool_every: 2
      focus_bias: false
    score: {examples: 1000}

tour-mosaic:
  about: A short run on the Gaussians
  cost: 1 min on 2 cores
  source: gaussians
  experiment:
    study: mosaic
    data: {path: data/gaussians, seed: 0}
    train:
      variants: [SM-0, SM-2]
      seeds: [0, 1, 2]
      epochs: 200
      lr: [0.003]
      focus_bias: false
      classifier_bias: true
      standardise: false
    score: {examples: 200}
