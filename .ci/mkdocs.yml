site_name: teledist
docs_dir: ../docs
site_dir: ../site
use_directory_urls: false
theme:
  name: readthedocs
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - tutorial.md
  - groups.md
  - health.md
  - returns.md
  - usage.md
  - method.md
  - classes.md
  - exact.md
  - procedures.md
  - change-points.md
  - anomalies.md
  - learning.md
  - plots.md
  - large.md
  - integrations.md
  - benchmarks.md
  - architecture.md
  - api.md
