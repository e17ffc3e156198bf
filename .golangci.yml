version: "2"
run:
  build-tags: [compose, dist, soak]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # These helpers fail the test themselves, and return a reply or a refusal for a closer look.
      - {linters: [errcheck], path: _test\.go, source: '(^\s*|{ )(fails|\w+\.(refused|wantRefusal|Get|Post))\('}
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt]
