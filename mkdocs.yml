site_name: cmlp
site_description: Fast multi-layer perceptrons for the CPU, above all one sample at a time
theme: readthedocs

nav:
  - index.md
  - Using cmlp:
      - install.md
      - tutorial.md
      - tables.md
      - online.md
      - settings.md
      - layers.md
      - maths.md
      - api.md
  - With other tools:
      - sklearn.md
      - river.md
      - interop.md
      - fann.md
  - From C:
      - c.md
      - export.md
      - extending.md
  - Evidence:
      - benchmarks.md
      - accuracy.md
      - reliability.md
  - Inside:
      - architecture.md
      - format.md
      - contributing.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.snippets:
      check_paths: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # Not the root: only the installed package has the compiled `step` and its kin.
          paths: [docs]
          options:
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
