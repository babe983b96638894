# Each stage lists the settings and the code that it uses, and reruns when they change.
vars:
  - code: .  # the sdc package
    studies: tasks/studies
    models: models
    format: 1  # of this workspace

stages:
  download:
    foreach: ${sources}
    do:
      cmd: sdc stage download ${key}
      deps:
        - ${code}/tasks/datasets/scenes.py
        - ${code}/tasks/download
      params:
        - sources.${key}
      outs:
        - data/${key}

  shard:
    foreach: ${experiments}
    do:
      cmd: sdc stage shard ${key}
      deps:
        - ${item.data.path}
        - inputs
        - ${code}/models/shared/feature_grid.py
        - ${code}/models/shared/words.py
        - ${code}/tasks/datasets
        - ${code}/tasks/maps/evidence.py
        - ${code}/tasks/settings.py
        - ${code}/tasks/shard
        - ${studies}/${item.study}/data
        - ${studies}/${item.study}/settings.py
      params:
        - experiments.${key}.data
      outs:
        - shards/${key}

  train:
    foreach: ${experiments}
    do:
      cmd: sdc stage train ${key}
      deps:
        - shards/${key}
        - plugins  # after an edit, the run store spares the variants that do not use the file
        - ${code}/models/shared
        - ${models}/${item.study}
        - ${code}/tasks/datasets/text.py
        - ${code}/tasks/plugins
        - ${code}/tasks/score/focus.py
        - ${code}/tasks/settings.py
        - ${code}/tasks/shard/reader.py
        - ${studies}/${item.study}/settings.py
        - ${studies}/${item.study}/training
        - ${code}/tasks/train
      params:
        - experiments.${key}.train
      outs:
        - runs/${key}

  score:
    foreach: ${experiments}
    do:
      cmd: sdc stage score ${key}
      deps:
        - runs/${key}
        - shards/${key}
        - ${code}/tasks/datasets/text.py
        - ${code}/tasks/score
        - ${studies}/${item.study}/scoring
      params:
        - experiments.${key}.score
      outs:
        - results/${key}/runs.parquet
        - results/${key}/attention.parquet
        - results/${key}/details
      metrics:
        - results/${key}/summary.json

  report:
    cmd: sdc stage report
    deps:
      - results
      - studies
      - ${code}/tasks/report
      - ${code}/tasks/studies
    params:
      - experiments
    outs:
      - report
