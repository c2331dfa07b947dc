site_name: MADE
site_description: Gymnasium environments that measure how well a policy discovers new stable crystals
use_directory_urls: false  # so that site/index.html also works from the disk
hooks: [docs/hooks.py]
exclude_docs: "*.py"

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions: [tables, pymdownx.superfences, {toc: {permalink: true}}]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_bases: false
            show_source: false
            inherited_members: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - MADE: index.md
  - Start: [run-a-sweep.md, plug-in-a-policy.md, python.md, agents.md, tracks.md, first-entry.md, find-a-crystal.md, reports.md]
  - Rules: [scoring.md, constraints.md, pressure.md, config.md, records.md, limits.md, glossary.md, CHANGELOG.md]
  - Parts: [policies.md, hull-search.md, learning.md, oracles.md, known-materials.md, environment.md, shortlist.md]
  - Going further:
      [clusters.md, watching.md, dft.md, language-models.md, reinforcement-learning.md, maskgxt.md, structure-prediction.md, search.md, paper.md]
  - Measurements: [leaderboard.md, speed.md, benchmarks/README.md]
  - API reference:
      [reference/results.md, reference/environments.md, reference/policies.md, reference/oracles.md, reference/csp.md, reference/search.md]
  - Working on MADE: [CONTRIBUTING.md, architecture.md, engine.md]
