largest:
  about: The sign that comes with the largest of four numbers
  cost: 1 min on 2 cores
  experiment:
    study: largest
    data: {path: inputs}  # it reads no file, but DVC needs a folder to watch
    train: {variants: [SM], seeds: [0, 1], epochs: 20, lr: 0.1}
    score: {}
