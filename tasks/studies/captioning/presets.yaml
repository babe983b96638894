captioning-shapes:
  about: Captions of drawn shapes, with a few trained convolutions
  cost: 5 min on 2 cores
  source: shapes
  experiment:
    study: captioning
    data: {path: data/shapes, backbone: null, image_size: 48, stride: 8, seed: 0}
    train:
      variants: [SM, Uniform]
      seeds: [0, 1, 2, 3, 4]
      epochs: 7
      lr: [0.015]
      clip: 1.0
      schedule: cosine
      coverage_weight: [0]  # most cells are empty, and the penalty would drive attention there
      embedding_width: 32
      state_width: 64
      stem_width: 32
      dropout: 0
    score: {examples: 500, beam: 3}

coco:
  about: Show, Attend and Tell on a part of COCO, over a frozen ResNet-18
  cost: 12 min on 2 cores
  source: coco
  experiment:
    study: captioning
    data:
      path: data/coco
      backbone: resnet18.a1_in1k
      image_size: 224
      train: 3000  # at most this many images
      validation: 300
      test: 1000
      seed: 0
    train:
      variants: [SM, Uniform]
      seeds: [0, 1, 2]
      epochs: 5  # after that, the validation loss of 2,000 images rises
      lr: [0.008]
      clip: 1.0
      coverage_weight: [0, 1]
      schedule: cosine
      dropout: 0.2
    score: {examples: 1000, beam: 3}

coco-features:
  about: The same captioner over the patch features of a frozen DINOv2-S
  cost: 6 min on 2 cores
  source: coco
  experiment:
    study: captioning
    data:
      path: data/coco
      backbone: vit_small_patch14_dinov2.lvd142m
      image_size: 112
      train: 3000  # at most this many images
      validation: 300
      test: 1000
      seed: 0
    train:
      variants: [SM]
      seeds: [1, 2, 3, 4, 5]
      epochs: 4
      lr: [0.008]
      clip: 1.0
      coverage_weight: [0]
      schedule: cosine
      dropout: 0.2
    score: {examples: 1000, beam: 3}

coco-paper:
  about: The paper's case study, on all of COCO 2017 with VGG-19's 14×14 grid
  cost: 300 core-hours
  source: coco
  experiment:
    study: captioning
    data:
      path: data/coco
      backbone: vgg19.tv_in1k
      image_size: 224
      stride: 16
      validation: 5000  # of the training images; val2017 is the test set
      seed: 0
    train:
      variants: [SM, SM-closed, Uniform]
      seeds: [0, 1, 2]
      epochs: 10
      lr: [0.0004]
      embedding_width: 512
      state_width: 512
      attention_width: 512
      dropout: 0.5
      normalise_context: false
    score: {examples: 1000, beam: 3}

tour-captioning:
  about: A short run on drawn scenes
  cost: 1 min on 2 cores
  source: shapes
  experiment:
    study: captioning
    data: {path: data/shapes, backbone: null, image_size: 48, stride: 8, validation: 100, test: 200, seed: 0}
    train:
      variants: [SM-closed]
      seeds: [0, 1, 2]
      epochs: 5
      lr: [0.015]
      clip: 1.0
      schedule: cosine
      coverage_weight: [0]
      embedding_width: 32
      state_width: 64
      stem_width: 32
      dropout: 0
    score: {examples: 200}
