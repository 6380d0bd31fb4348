# A GitHub Actions workflow for a project with a kernel plug-in. Copy it to .github/workflows/, fill in SEQPARITY_URL,
# and adapt the step that builds your plug-in. It uses no repository variables or secrets, because a pull request from
# a fork has none.
name: seqparity
on: [push, pull_request]

permissions:
  contents: read

env:
  SEQPARITY_URL: ''  # Where you clone seqparity from. It must be readable without logging in.
  SEQPARITY_REF: HEAD  # A tag or a full commit hash here keeps your results from changing with seqparity.
  BACKEND: ./build/libmine.so

jobs:
  gate:
    runs-on: ubuntu-latest
    container: debian:12
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: check, command: check}
          # Reports of shards can be merged only if their options are the same, but for the number of the shard.
          - {name: fuzz-1, command: fuzz --seconds 120 --shard 1/3}
          - {name: fuzz-2, command: fuzz --seconds 120 --shard 2/3}
          - {name: fuzz-3, command: fuzz --seconds 120 --shard 3/3}
    steps:
      - name: Get seqparity
        run: |
          if [ -z "$SEQPARITY_URL" ]; then
            echo "::error::Fill in SEQPARITY_URL in this workflow's file: the Git URL that you clone seqparity from."
            exit 1
          fi
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git
          git init -q /opt/seqparity
          git -C /opt/seqparity fetch --depth 1 "$SEQPARITY_URL" "$SEQPARITY_REF"
          git -C /opt/seqparity checkout -q FETCH_HEAD
      - name: Install seqparity
        run: |
          /opt/seqparity/ci/check --quick --backend reference --layer outer_product
          cmake --install /opt/seqparity/build --prefix /usr/local
      - uses: actions/checkout@v4
      - name: Build the plug-in
        run: cmake -S . -B build -G Ninja && cmake --build build
      - name: Run
        run: >-
          seqparity ${{ matrix.command }} --backend "$BACKEND" --seed ${{ github.run_number }}
          --output out --report out/${{ matrix.name }}.json
      - name: Write the reports for people
        if: always() && hashFiles('out/*.json') != ''
        run: |
          seqparity report junit out/*.json --output out/${{ matrix.name }}.xml
          seqparity report html out/*.json --output out/${{ matrix.name }}.html
          seqparity report markdown out/*.json --output /dev/stdout >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: seqparity-${{ matrix.name }}
          path: out
