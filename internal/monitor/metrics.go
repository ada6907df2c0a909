package monitor

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

const (
	// brokerTimeout keeps an unresponsive broker from failing the scrape that reports it.
	brokerTimeout        = time.Second
	maxConcurrentScrapes = 8
)

var fileStates = []ledger.FileState{ledger.Done, ledger.Failed, ledger.Held, ledger.Skipped, ledger.Pending}

func newMetricsHandler(process Process) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{process}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A compressor uses more memory than the response bytes that it would save.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxConcurrentScrapes, DisableCompression: true})
}

// collector reads the process's metrics at each scrape, so that the roles do not depend on
// Prometheus.
type collector struct{ process Process }

// Describe sends no descriptors, because the set of metrics depends on the active roles.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	var s metricSet
	readiness := c.process.Ready()
	metrics := c.process.ReadMetrics()
	s.addGauge("ready", "1 if the process is active or on standby.", boolToInt(isReady(readiness)))
	s.addGauge("standby", "1 if another writer holds the output's lease.", boolToInt(errors.Is(readiness, ErrStandby)))
	if metrics.Broker != nil {
		s.addBrokerMetrics(metrics.Broker)
	}
	if metrics.Lister != nil {
		s.addListerMetrics(metrics.Lister)
	}
	if metrics.Parser != nil {
		s.addParserMetrics(metrics.Parser)
	}
	if metrics.Writer != nil {
		s.addWriterMetrics(metrics.Writer)
		c.process.ViewTable(s.addTableMetrics)
		s.addStreamMetrics(c.process)
	}
	for _, metric := range s {
		out <- metric
	}
}

// metricSet collects the metrics of one scrape. The label arguments are a name and a
// value.
type metricSet []prometheus.Metric

func (s *metricSet) add(kind prometheus.ValueType, name, help string, value float64, label ...string) {
	var labels prometheus.Labels
	if len(label) > 0 {
		labels = prometheus.Labels{label[0]: label[1]}
	}
	*s = append(*s, prometheus.MustNewConstMetric(prometheus.NewDesc("millrace_"+name, help, nil, labels), kind, value))
}

func (s *metricSet) addGauge(name, help string, value int64, label ...string) {
	s.add(prometheus.GaugeValue, name, help, float64(value), label...)
}

func (s *metricSet) addCounter(name, help string, value int64, label ...string) {
	s.add(prometheus.CounterValue, name, help, float64(value), label...)
}

func boolToInt(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func (s *metricSet) addMalformedCount(role string, count int64) {
	s.addCounter("malformed_messages_total", "Malformed messages that were dropped.", count, "role", role)
}

func (s *metricSet) addBrokerMetrics(b *Broker) {
	s.addGauge("broker_connected", "1 if the connection to NATS is up.", boolToInt(b.Connected))
	s.addCounter("broker_retries_total", "Publish retries, excluding those caused by back-pressure.", b.Retries)
}

func (s *metricSet) addStreamMetrics(process Process) {
	ctx, cancel := context.WithTimeout(context.Background(), brokerTimeout)
	defer cancel()
	if files, rows, err := process.StoredBytes(ctx); err == nil {
		const name, help = "broker_stored_bytes", "Bytes in the pipeline's streams."
		s.addGauge(name, help, int64(files), "stream", "files")
		s.addGauge(name, help, int64(rows), "stream", "rows")
	}
}

func (s *metricSet) addListerMetrics(l *Lister) {
	s.addCounter("listings_total", "Full listings of the sources.", l.Listings)
	s.addCounter("listing_errors_total", "Failed attempts to list a source.", l.Errors)
	s.addCounter("published_tasks_total", "Tasks published.", l.Tasks)
	s.addCounter("notices_total", "File notifications received.", l.Notifications)
	s.addMalformedCount("lister", l.Malformed)
}

func (s *metricSet) addParserMetrics(p *Parser) {
	s.addCounter("parsed_bytes_total", "Bytes of source files read.", p.Bytes)
	s.addCounter("parsed_rows_total", "Rows read, committed or not.", p.Rows)
	s.addCounter("parsed_tasks_total", "Tasks processed.", p.Tasks)
	s.addGauge("workers", "Tasks that this process can parse at a time.", p.Workers)
	s.addGauge("busy_workers", "Workers that have a task.", p.Busy)
	s.addMalformedCount("parser", p.Malformed)
}

func (s *metricSet) addWriterMetrics(w *Writer) {
	s.addGauge("pending_files", "Files that are scheduled for ingestion and not yet committed, or are still being written.", w.PendingFiles)
	s.addGauge("pending_bytes", "Size of the pending files.", w.PendingBytes)
	s.add(prometheus.GaugeValue, "oldest_pending_age_seconds", "How long the oldest pending file has waited, or 0.", w.OldestPending.Seconds())
	s.addGauge("rebuilding", "1 while the table is being rebuilt.", boolToInt(w.Rebuilding))
	s.addCounter("commits_total", "Commits made.", w.Commits)
	s.addCounter("received_bytes_total", "Bytes of encoded rows received from parsers.", w.ReceivedBytes)
	s.addCounter("file_retries_total", "Files that had to be read again.", w.Retries)
	s.addCounter("refusals_total", "Requests refused because a replica's settings differ from the writer's.", w.Refusals)
	s.addMalformedCount("writer", w.Malformed)
	var refused int64
	for _, parser := range w.Parsers {
		refused += boolToInt(parser.Refused)
	}
	const name, help = "parsers", "Parser processes that send heartbeats to the writer."
	s.addGauge(name, help, int64(len(w.Parsers))-refused, "state", "live")
	s.addGauge(name, help, refused, "state", "refused")
}

func (s *metricSet) addTableMetrics(snapshot *table.Snapshot) {
	state := snapshot.State
	for _, fileState := range fileStates {
		s.addGauge("files", "Files in the ledger.", int64(state.Totals.Files[fileState]), "state", fileState.String())
	}
	const name, help = "rows", "Rows of the files in the ledger, by outcome."
	s.addGauge(name, help, state.Totals.Rows.Written, "outcome", "written")
	s.addGauge(name, help, state.Totals.Rows.Filtered, "outcome", "filtered")
	s.addGauge(name, help, state.Totals.Rows.Rejected, "outcome", "rejected")
	s.addGauge(name, help, state.Totals.Rows.Deleted, "outcome", "deleted")
	s.addGauge("table_parts", "Parts in the table.", int64(len(state.Parts)))
	s.addGauge("table_bytes", "Size of the table's parts.", state.Totals.PartBytes)
	if count := len(state.Recent); count > 0 {
		s.addGauge("last_commit_timestamp_seconds", "When files or parts last changed.", state.Recent[count-1].At.Unix())
	}
}
