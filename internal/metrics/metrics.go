// Package metrics serves /metrics for Prometheus.
//
// No label holds a call's arguments, and all personal tokens count as one caller. Counters come from the audit
// records and model requests of this replica. Gauges are read at each scrape.
//
// Start with [New] and [Metrics.Observe].
package metrics

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mastbot/mastbot/approval"
	"github.com/mastbot/mastbot/internal/work"
)

// Backlog is what the gauges are read from. A *store.Store is one.
type Backlog interface {
	Ready(ctx context.Context) error
	Stats(ctx context.Context) (work.Stats, error)
}

// Metrics serves /metrics. Its counters, and its gauges for Slack's connection and the MCP servers, are this
// replica's own. The gauges that come from the Backlog cover the whole store.
type Metrics struct {
	http.Handler
	counters map[approval.Event]prometheus.Counter // the counter of each audit event that is a verdict or an outcome
	byRule   *prometheus.CounterVec
	decision prometheus.Histogram // how long requests waited for their verdicts
	// These count the model's tokens.
	input, cached, output prometheus.Counter
}

// New returns Metrics with a registry of their own. The counters of verdicts, outcomes and tokens start at zero, so that
// their first increase is seen. A rule's series appears with its first event. connections is called at each scrape.
func New(backlog Backlog, connections func() Connections) *Metrics {
	registry := prometheus.NewRegistry()
	m := &Metrics{
		Handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}),
		counters: map[approval.Event]prometheus.Counter{},
		decision: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "mastbot_decision_seconds", Help: "Time from a request to its last approval or its rejection.",
			Buckets: []float64{5, 15, 30, 60, 120, 300, 900, 1800, 3600, 14400},
		}),
	}
	verdicts := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "mastbot_verdicts_total", Help: "Votes, edits, rejections and refused clicks.",
	}, []string{"verdict"})
	outcomes := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "mastbot_outcomes_total", Help: "Calls, by how they ended.",
	}, []string{"outcome"})
	for _, event := range []approval.Event{"approved", "edited", "refused"} {
		m.counters[event] = verdicts.WithLabelValues(string(event))
	}
	endings := []approval.Event{"succeeded", "failed", "unknown", "unreported", "expired", "withdrawn", "lapsed", "denied", "dry_run"}
	for _, event := range endings {
		m.counters[event] = outcomes.WithLabelValues(string(event))
	}
	m.counters["rejected"] = counterPair{verdicts.WithLabelValues("rejected"), outcomes.WithLabelValues("rejected")}
	tokens := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "mastbot_model_tokens_total", Help: "Tokens, as the model's provider counts them.",
	}, []string{"direction"})
	m.input = tokens.WithLabelValues("input")
	m.output = tokens.WithLabelValues("output")
	m.cached = prometheus.NewCounter(prometheus.CounterOpts{
		Name: "mastbot_model_cached_tokens_total", Help: "Input tokens that came from the provider's cache.",
	})
	m.byRule = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "mastbot_rule_events_total", Help: "Requests, verdicts and outcomes, by rule and caller. The hosted agent's have no caller.",
	}, []string{"rule", "caller", "event"})
	registry.MustRegister(m.byRule, tokens, m.cached, verdicts, outcomes, m.decision, gauges{backlog, connections},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// counterPair is a counter whose Inc also adds to a second one. It counts a rejection, which is a verdict and an outcome.
type counterPair struct {
	prometheus.Counter
	other prometheus.Counter
}

func (b counterPair) Inc() {
	b.Counter.Inc()
	b.other.Inc()
}

// CountTokens counts the tokens of a model request. input includes cached.
func (m *Metrics) CountTokens(input, cached, output int) {
	m.cached.Add(float64(max(cached, 0)))
	m.input.Add(float64(max(input, 0)))
	m.output.Add(float64(max(output, 0)))
}

// Observe counts an audit record.
func (m *Metrics) Observe(record approval.Record) {
	counter := m.counters[record.Event]
	isVerdictOrOutcome := counter != nil
	if isVerdictOrOutcome {
		counter.Inc()
	}
	if record.Rule != "" && (isVerdictOrOutcome || record.Event == approval.EventRequested) {
		caller, _, _ := strings.Cut(record.Caller, ":") // drops the name from personal:NAME, since anyone may read the metrics
		m.byRule.WithLabelValues(record.Rule, caller, string(record.Event)).Inc()
	}
	if record.Waited > 0 { // only the record that ends the wait for a verdict has one
		m.decision.Observe(record.Waited)
	}
}

// These describe the metrics that gauges.Collect reads at each scrape.
var (
	storeReady  = prometheus.NewDesc("mastbot_store_ready", "1 if Redis and its replicas confirm commits.", nil, nil)
	pending     = prometheus.NewDesc("mastbot_requests_pending", "Requests that await a verdict.", nil, nil)
	oldest      = prometheus.NewDesc("mastbot_oldest_pending_seconds", "Age of the oldest of those.", nil, nil)
	undelivered = prometheus.NewDesc("mastbot_slack_undelivered", "Cards and threads with messages that Slack has not taken.", nil, nil)
	failing     = prometheus.NewDesc("mastbot_jobs_failing",
		"Jobs whose last try failed, and which wait to be tried again.", []string{"queue"}, nil)
	slackUp = prometheus.NewDesc("mastbot_slack_up",
		"1 if Slack takes the bot token and, in Socket Mode, this replica has a connection.", nil, nil)
	sockets  = prometheus.NewDesc("mastbot_slack_sockets", "This replica's Socket Mode connections.", nil, nil)
	dropped  = prometheus.NewDesc("mastbot_slack_dropped_total", "Messages that Slack refused for good.", nil, nil)
	serverUp = prometheus.NewDesc("mastbot_mcp_server_up",
		"1 if the server answered when it was last asked for its tools.", []string{"server"}, nil)
	fullness = prometheus.NewDesc("mastbot_store_full_ratio",
		"The share of its maxmemory that Redis uses. From 0.9, new calls are refused.", nil, nil)
	running = prometheus.NewDesc("mastbot_mcp_calls_running",
		"Approved calls that this replica's gateway is running. From 64, the server's next ones wait.", []string{"server"}, nil)
	lag = prometheus.NewDesc("mastbot_queue_lag_seconds",
		"How long the most overdue conversation, approved call or timer has waited for a worker.", nil, nil)
)

// Connections is the health of one replica's connections to Slack and to the MCP servers.
type Connections struct {
	SlackUp bool
	// Sockets counts Socket Mode connections, and Dropped the messages that Slack refused for good.
	Sockets, Dropped int64
	// Servers says, by name, whether each MCP server answered when it was last asked for its tools.
	Servers map[string]bool
	// Running counts, by server, the approved calls that the gateway is running.
	Running map[string]int
}

// gauges is the prometheus.Collector for the values that are read at each scrape, and not counted here.
type gauges struct {
	Backlog
	connections func() Connections
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (gauges) Describe(out chan<- *prometheus.Desc) {
	all := []*prometheus.Desc{
		storeReady, pending, oldest, undelivered, lag, fullness,
		running, failing, slackUp, sockets, dropped, serverUp,
	}
	for _, desc := range all {
		out <- desc
	}
}

// Collect leaves out the gauges of the backlog if the store cannot be read, so that they do not show a false zero.
func (g gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	set := func(desc *prometheus.Desc, value float64) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	stats, err := g.Stats(ctx)
	if err == nil {
		set(pending, float64(stats.Pending))
		set(oldest, stats.OldestAge.Seconds())
		set(undelivered, float64(stats.Undelivered))
		set(lag, stats.Lag.Seconds())
		set(fullness, stats.Fullness)
		for queue, count := range stats.Failing {
			out <- prometheus.MustNewConstMetric(failing, prometheus.GaugeValue, float64(count), string(queue))
		}
	}
	set(storeReady, oneIf(err == nil && g.Ready(ctx) == nil))
	health := g.connections()
	set(slackUp, oneIf(health.SlackUp))
	set(sockets, float64(health.Sockets))
	out <- prometheus.MustNewConstMetric(dropped, prometheus.CounterValue, float64(health.Dropped))
	for server, up := range health.Servers {
		out <- prometheus.MustNewConstMetric(serverUp, prometheus.GaugeValue, oneIf(up), server)
		out <- prometheus.MustNewConstMetric(running, prometheus.GaugeValue, float64(health.Running[server]), server)
	}
}
