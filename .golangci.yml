version: "2"
run:
  build-tags: [corpus, install, readers, servers, long]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    gocognit:
      min-complexity: 30
    depguard:
      rules:
        nats:
          files: ["!**/internal/broker/**", "!**/test/harness/**", "!$test"]
          deny:
            - pkg: github.com/nats-io
        messages:
          files: ["**/pkg/messages/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace
        interfaces:
          files: ["**/{internal,pkg}/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace/internal/cli
            - pkg: github.com/millrace-io/millrace/pkg/pipeline
        # Each of the following rules lets only the named packages import a layer of docs/architecture.md.
        app:
          files: ["**/internal/**", "!**/internal/{cli,scan/scantest}/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace/internal/app
        lister-and-parser:
          files: ["**/internal/**", "!**/internal/{app,cli}/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace/internal/lister
            - pkg: github.com/millrace-io/millrace/internal/parser
        writer:
          files: ["**/internal/**", "!**/internal/{app,writer}/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace/internal/writer
        readers:
          files: ["**/internal/**", "!**/internal/{app,cli,scan/scantest,lister,parser,writer,export,inspect,scan,monitor,infer,identity,deletion}/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace/internal/export
            - pkg: github.com/millrace-io/millrace/internal/inspect
            - pkg: github.com/millrace-io/millrace/internal/scan
            - pkg: github.com/millrace-io/millrace/internal/monitor
            - pkg: github.com/millrace-io/millrace/internal/infer
            - pkg: github.com/millrace-io/millrace/internal/deletion
            - pkg: github.com/millrace-io/millrace/internal/identity
        broker:
          files: ["**/internal/**", "!**/internal/{app,cli,scan/scantest,lister,parser,writer,export,inspect,scan,monitor,infer,identity,deletion,broker,commandqueue}/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace/internal/broker
            - pkg: github.com/millrace-io/millrace/internal/commandqueue
        table:
          files: ["**/internal/**", "!**/internal/{app,cli,lister,parser,writer,export,inspect,scan,monitor,infer,identity,deletion,broker,commandqueue,table,source}/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace/internal/table$
            - pkg: github.com/millrace-io/millrace/internal/table/lease
            - pkg: github.com/millrace-io/millrace/internal/source
        # These decide from their arguments alone.
        pure:
          files: ["**/internal/{policy,schema}/**", "!$test"]
          deny:
            - pkg: os
            - pkg: net
            - pkg: github.com/millrace-io/millrace/internal/storage
        data:
          files: ["**/internal/{batch,format,partition,storage,transform}/**", "!$test"]
          deny:
            - pkg: github.com/millrace-io/millrace/internal/policy
            - pkg: github.com/millrace-io/millrace/internal/table/ledger
            - pkg: github.com/millrace-io/millrace/internal/result
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/millrace-io/millrace
