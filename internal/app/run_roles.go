package app

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/lister"
	"github.com/millrace-io/millrace/internal/parser"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/writer"
)

const progressInterval = 100 * time.Millisecond

// runRoles runs the three roles until command is complete or, if it is nil,
// until the lister returns. They stop in the order in which rows flow.
func (p *process) runRoles(ctx context.Context, c *resolvedConfig, output *table.Table, mode lister.Mode, command *commandqueue.Command) (*result.Summary, error) {
	link, err := p.openBroker(ctx, c)
	if err != nil {
		return nil, err
	}
	defer link.Close()
	writerRole, err := p.newWriter(ctx, c, link, output)
	if err != nil {
		return nil, err
	}
	parserRole := p.newParser(c, link)
	listerRole := p.newLister(c, link, mode, parserRole.Workers)

	roles, listerCtx := errgroup.WithContext(ctx)
	listerCtx, stopLister := context.WithCancel(listerCtx)
	parserCtx, stopParser := context.WithCancel(context.WithoutCancel(ctx))
	writerCtx, stopWriter := context.WithCancel(context.WithoutCancel(ctx))
	roles.Go(func() error { return writerRole.Run(writerCtx) })
	select { // An earlier request would only be retried after a backoff.
	case <-writerRole.Serving():
	case <-listerCtx.Done():
	}
	roles.Go(func() error {
		defer stopWriter()
		return parserRole.Run(parserCtx)
	})
	roles.Go(func() error {
		defer stopParser()
		return listerRole.Run(listerCtx)
	})
	var reply *commandqueue.Reply
	var commandErr error
	if command != nil {
		roles.Go(func() error {
			defer stopLister()
			reply, commandErr = writerRole.Execute(listerCtx, command)
			return nil
		})
	}
	if c.options.Progress != nil {
		roles.Go(func() error {
			reportProgress(parserCtx, c.options.Progress, parserRole, writerRole)
			return nil
		})
	}
	err = roles.Wait()
	stopLister()

	summary, listErr := writerRole.GetSummary()
	if reply != nil && reply.Summary != nil {
		summary = reply.Summary
	}
	switch {
	case err != nil || p.daemon:
	case ctx.Err() != nil:
		err = ctx.Err()
	default:
		err = errors.Join(commandErr, listErr)
	}
	return summary, err
}

func reportProgress(ctx context.Context, report func(result.Progress), parserRole *parser.Parser, writerRole *writer.Writer) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			read := parserRole.Counters.Bytes.Load()
			report(result.Progress{Bytes: read, TotalBytes: max(read, writerRole.Counters.GrantedBytes.Load()), Rows: parserRole.Counters.Rows.Load()})
		}
	}
}
