# `mkdocs serve` shows the manual. docs/hooks.py adds the home page, the API pages and the navigation.
site_name: resample-engine
site_description: Bootstrap, permutation tests and cross-validation for Python
use_directory_urls: false
strict: true
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md]
exclude_docs: |
  hooks.py
  __pycache__/
  example-plugin/**/.*

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  palette:
    primary: blue grey
    accent: indigo
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warnings: false
            extensions: ["docs/hooks.py:SharedDescriptions"]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
