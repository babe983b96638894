site_name: SDC Bench
site_dir: build/site
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}  # which would come from another host
hooks: [docs/hooks.py]
exclude_docs: "*.py"
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
extra_css: [site.css]
nav:
  - index.md
  - machines.md
  - Six jobs:
      - shortcuts.md
      - cite.md
      - your-method.md
      - heads.md
      - reproduce.md
      - cluster.md
  - Trusting a result:
      - reading.md
      - results.md
      - never-run.md
  - Audits:
      - audit.md
      - evidence.md
      - audit-language.md
      - detection.md
      - speech.md
      - large-models.md
      - your-maps.md
      - inspect.md
  - Studies:
      - mosaic.md
      - captioning.md
      - change.md
      - pooling.md
      - vqa.md
      - capsules.md
      - guide.md
  - Your own research:
      - your-mechanism.md
      - workbench.md
      - your-study.md
  - Reference:
      - settings.md
      - reference.md
      - verdicts.md
      - metrics.md
      - architectures.md
      - performance.md
  - The project:
      - architecture.md
      - contributing.md
      - changelog.md
