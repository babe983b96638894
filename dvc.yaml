# A stage reruns when its inputs, its settings or the fingerprint of its code change.
# Stages of your own may follow these. An upgrade keeps them.
vars:
  - format: 2  # of this workspace
  - audits: {}  # with those of params.yaml, if it has any

stages:
  fingerprint:  # it also takes your files out of the way of the stages below
    cmd: sdc stage fingerprint
    always_changed: true
    outs:
      - .sdc/fingerprints:
          cache: false

  download:
    foreach: ${sources}
    do:
      cmd: sdc stage download ${key}
      deps:
        - .sdc/fingerprints/download/${key}
      params:
        - sources.${key}
      outs:
        - data/${key}

  shard:
    foreach: ${experiments}
    do:
      cmd: sdc stage shard ${key}
      deps:
        - .sdc/fingerprints/shard/${key}
        - ${item.data.path}
        - inputs
      params:
        - experiments.${key}.data
      outs:
        - shards/${key}

  train:
    foreach: ${experiments}
    do:
      cmd: sdc stage train ${key}
      deps:
        - .sdc/fingerprints/train/${key}
        - shards/${key}
      params:
        - experiments.${key}.train
      outs:
        - runs/${key}

  score:
    foreach: ${experiments}
    do:
      cmd: sdc stage score ${key}
      deps:
        - .sdc/fingerprints/score/${key}
        - runs/${key}
        - shards/${key}
      params:
        - experiments.${key}.score
      outs:
        - results/${key}/runs.parquet
        - results/${key}/attention.parquet
        - results/${key}/summary.json
        - results/${key}/details
      metrics:
        - results/${key}/headline.json

  audit:
    foreach: ${audits}
    do:
      cmd: sdc stage audit ${key}
      deps:
        - .sdc/fingerprints/audit/${key}  # of its settings, code and files
      outs:
        - results/${key}

  report:
    cmd: sdc stage report
    deps:
      - .sdc/fingerprints/report
      - results
    params:
      - experiments
    outs:
      - report:
          persist: true  # the last report stays until the new one is whole
