version: "2"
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
    errorlint:
      errorf: false # %v is how a cause is kept out of the chain on purpose
    misspell:
      locale: UK
      ignore-rules: [color, initialize, normalize, normalized, authorization, recognize, defense, license, unauthorized, canceled]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
