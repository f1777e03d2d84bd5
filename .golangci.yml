version: "2"
run:
  build-tags: [bench]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    misspell:
      ignore-rules: [mosquitto]
    errorlint:
      errorf: false # %v is how a cause is kept out of the chain on purpose
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
