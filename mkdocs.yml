site_name: qexec
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false # It would come from another host. Pygments colours the code instead.
  navigation_depth: 3
extra_css: [style.css]
watch: [README.md, src]

nav:
  - Home: index.md
  - Using it:
      - training.md
      - tables.md
      - regression.md
      - scores.md
      - own-circuits.md
      - observables.md
      - qiskit.md
      - pennylane.md
      - samples.md
      - files.md
      - sentences.md
      - word-models.md
      - scikit-learn.md
      - kernels.md
      - pytorch.md
      - report.md
      - dask.md
  - Where it runs:
      - backends.md
      - devices.md
      - noise.md
      - ibm.md
      - pytket-backends.md
      - add-a-backend.md
  - Reference:
      - api.md
      - reference.md
      - figures.md
      - architecture.md

# `mkdocs build --strict` fails on any warning.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/hooks/pages.py]
exclude_docs: /hooks/

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            annotations_path: source
            extensions: [docs/hooks/keywords.py]
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_", "!^facts$"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
