name: Book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      VARLEN_CHROMIUM: google-chrome # comes with the runner
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/install
      - name: Keep the pretrained models
        uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ runner.os }}-${{ hashFiles('notebooks/*.ipynb') }}
          restore-keys: models-${{ runner.os }}-
      - run: python run.py test
      - run: python run.py book --no-serve
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6 # pip's usual torch is small on these systems
        with:
          python-version: "3.13"
          cache: pip
      - name: Keep the pretrained models
        uses: actions/cache@v5
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ runner.os }}-${{ hashFiles('notebooks/*.ipynb') }}
          restore-keys: models-${{ runner.os }}-
      - run: python run.py test --ignore=tests/browser

  other-torches:
    strategy:
      fail-fast: false
      matrix:
        torch: ["2.9.1", "2.14.1"]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/install
        with:
          torch: ${{ matrix.torch }}
      # Not run.py, which would put the pinned torch back.
      - run: .venv/bin/pytest varlen_tutorial tests/{sequences,recurrent,attention,loading,diagnosis} tests/test_export.py

  deploy:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    concurrency: pages
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
