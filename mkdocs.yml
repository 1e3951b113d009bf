site_name: wilsonzoo
site_description: Pretrained models for Wilson loops in lattice gauge theory
docs_dir: site
site_dir: build/site
# Pages are files, so the built site can be read from disk.
use_directory_urls: false
not_in_nav: |
  models/*.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

extra_css: [assets/site.css]
extra_javascript: [assets/url-state.js, assets/catalogue.js, assets/chooser.js]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # `wilsonzoo pages` copies the source here, laid out by import name.
          paths: [site/reference/.source]
          options:
            extensions: [griffe_pydantic]
            filters: ["!^_", "!^(forward|model_config|parse|to_json)$"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

markdown_extensions:
  - admonition
  - md_in_html
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }
  - wilsonzoo.workflows.site.formulas

validation:
  anchors: warn

nav:
  - Home: index.md
  - Models: models/index.md
  - Tutorials:
      - First result: tutorial.md
      - Hybrid potentials: hybrid-potentials.md
      - Your own observable: observables.md
  - Guides:
      - Your own configurations: configurations.md
      - Ensembles: ensembles.md
      - Reading the results: analysis.md
      - Less noise: noise.md
      - Off-axis separations: off-axis.md
      - Gluelumps: gluelumps.md
      - Clusters: clusters.md
      - Training: training.md
      - Assessing a model: assessment.md
      - Sharing models: sharing.md
  - Methods:
      - Wilson-line interpolators: interpolators.md
      - The universal interpolator: universal.md
      - Fits and errors: fits.md
      - Shift fields: shifts.md
  - Reference:
      - Command line: reference/cli.md
      - Python: reference/api.md
      - Recipes and specs: reference/spec.md
      - Gauge files: formats.md
      - Runs and exports: results.md
      - Performance: performance.md
      - Architecture: architecture.md
