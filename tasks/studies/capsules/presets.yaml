capsules-digits:
  about: Narrowed capsule networks on scikit-learn's digits, enlarged
  cost: 4 min on 2 cores
  source: digits
  experiment:
    study: capsules
    data: {path: data/digits, image_size: 28, seed: 0}
    train:
      variants: [CapsNet, AA-Caps, CapsNet-flat, CNN]
      seeds: [0, 1, 2]
      epochs: 12
      batch_size: 64
      lr: [0.003]
      schedule: cosine
      channels: 32
      types: 8
    score: {examples: 1000}

capsules:
  about: Narrowed capsule networks on MNIST
  cost: 20 min on 2 cores
  source: mnist
  experiment:
    study: capsules
    data: {path: data/mnist, validation: 2000, seed: 0}
    train:
      variants: [CapsNet, AA-Caps, CapsNet-flat, CNN]
      seeds: [0, 1]
      epochs: 2
      batch_size: 64
      lr: [0.003]
      schedule: cosine
      channels: 32
      types: 8
    score: {examples: 1000}

capsules-fashion:
  about: Narrowed capsule networks on a part of Fashion-MNIST
  cost: 5 min on 2 cores
  source: fashion-mnist
  experiment:
    study: capsules
    data: {path: data/fashion-mnist, format: fashion-mnist, train: 20000, validation: 2000, test: 5000, seed: 0}
    train:
      variants: [CapsNet, AA-Caps, CapsNet-flat, CNN]
      seeds: [0, 1, 2]
      epochs: 2
      batch_size: 64
      lr: [0.003]
      schedule: cosine
      warmup: 0.1
      channels: 32
      types: 8
    score: {examples: 1000}

capsules-cifar:
  about: Narrowed capsule networks on a part of CIFAR-10
  cost: 7 min on 2 cores
  source: cifar10
  experiment:
    study: capsules
    data: {path: data/cifar10, train: 6750, validation: 750, test: 2500, seed: 0}
    train:
      variants: [CapsNet, AA-Caps, CapsNet-flat, CNN]
      seeds: [0, 1, 2]
      epochs: 5
      batch_size: 64
      lr: [0.003]
      schedule: cosine
      warmup: 0.1
      channels: 32
      types: 8
    score: {examples: 1000}

capsules-clutter:
  about: An MNIST digit among fragments, whose place is the evidence
  cost: 15 min on 2 cores
  source: mnist
  experiment:
    study: capsules
    data: {path: data/mnist, canvas: 48, fragments: 6, train: 30000, validation: 1000, test: 2000, seed: 0}
    train:
      variants: [CapsNet, AA-Caps]
      seeds: [0, 1, 2]
      epochs: 1
      batch_size: 48
      lr: [0.003]
      schedule: cosine
      channels: 16
      types: 4
    score: {examples: 1000}

capsules-mnist-paper:
  about: The published size on MNIST
  cost: 200 core-hours
  source: mnist
  experiment:
    study: capsules
    data: {path: data/mnist, seed: 0}
    train: {variants: [CapsNet, AA-Caps], seeds: [0, 1, 2], epochs: 100, lr: [0.001], warmup: 0.01}
    score: {examples: 1000}

capsules-svhn-paper:
  about: The published size on SVHN
  cost: 550 core-hours
  source: svhn
  experiment:
    study: capsules
    data: {path: data/svhn, seed: 0}
    train: {variants: [CapsNet, AA-Caps], seeds: [0, 1, 2], epochs: 100, lr: [0.001], warmup: 0.01}
    score: {examples: 1000}

capsules-cifar10-paper:
  about: The published size on CIFAR-10
  cost: 400 core-hours
  source: cifar10
  experiment:
    study: capsules
    data: {path: data/cifar10, seed: 0}
    train: {variants: [CapsNet, AA-Caps], seeds: [0, 1, 2], epochs: 100, lr: [0.001], warmup: 0.01}
    score: {examples: 1000}

capsules-smallnorb-paper:
  about: The published size on smallNORB
  cost: 90 core-hours
  source: smallnorb
  experiment:
    study: capsules
    data: {path: data/smallnorb, image_size: 48, crop: 32, seed: 0}
    train: {variants: [CapsNet, AA-Caps], seeds: [0, 1, 2], epochs: 50, lr: [0.001], warmup: 0.01, shift: 8}
    score: {examples: 1000}

capsules-awa2-paper:
  about: The published size on AwA2, unpacked; bring it with --data
  cost: 3000 core-hours
  experiment:
    study: capsules
    data: {path: data/awa2, format: folder, image_size: 64, test_share: 0.2, seed: 0}
    train: {variants: [CapsNet, AA-Caps], seeds: [0, 1, 2], epochs: 100, lr: [0.001], warmup: 0.01, batch_size: 32}
    score: {examples: 1000}

tour-capsules:
  about: A short run on scikit-learn's digits, among clutter
  cost: 2 min on 2 cores
  source: digits
  experiment:
    study: capsules
    data: {path: data/digits, image_size: 16, canvas: 32, fragments: 2, seed: 0}
    train:
      variants: [CapsNet, AA-Caps]
      seeds: [0, 1, 2]
      epochs: 12
      batch_size: 32
      lr: [0.003]
      schedule: cosine
      channels: 16
      types: 4
    score: {examples: 200}
