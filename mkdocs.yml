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
  - Start:
      - audit.md
      - audit-language.md
      - detection.md
      - speech.md
      - large-models.md
      - cite.md
      - shortcuts.md
      - your-maps.md
      - reading.md
  - Studies:
      - mosaic.md
      - captioning.md
      - change.md
      - pooling.md
      - vqa.md
      - capsules.md
      - guide.md
      - results.md
  - Your own work:
      - your-method.md
      - your-mechanism.md
      - workbench.md
      - your-study.md
  - Reference:
      - settings.md
      - reference.md
      - architectures.md
      - verdicts.md
      - metrics.md
  - Running it:
      - machines.md
      - cluster.md
      - performance.md
  - The project:
      - architecture.md
      - contributing.md
      - changelog.md
