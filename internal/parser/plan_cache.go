package parser

import (
	"context"
	"errors"
	"sync"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/pkg/messages"
)

// planCache holds the newest Plan that the parser has fetched. Tasks carry only
// its version, because a wide table's columns may not fit in one message.
type planCache struct {
	mu      sync.Mutex
	session string
	plan    *messages.Plan
}

var emptyPlan = &messages.Plan{}

// get returns a plan of at least task's version. onWait is called before each request.
func (c *planCache) get(ctx context.Context, link *broker.Broker, task *messages.Task, onWait func()) (*messages.Plan, error) {
	if task.PlanVersion == 0 {
		return emptyPlan, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == task.Session && c.plan.Version >= task.PlanVersion {
		return c.plan, nil
	}
	var plan *messages.Plan
	err := registerBackoff.Do(ctx, func() (err error) {
		onWait()
		plan, err = broker.Request[messages.Plan](ctx, link, messages.TopicPlan, &messages.PlanRequest{Session: task.Session})
		if requestErr, rejected := errors.AsType[*messages.RequestError](err); rejected && requestErr.Kind == messages.StaleSession {
			return retry.Permanent(errStaleSession)
		}
		return err
	})
	if err == nil {
		c.session, c.plan = task.Session, plan
	}
	return plan, err
}
