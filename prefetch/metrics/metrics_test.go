package metrics_test

import (
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/prefetch/metrics"
	"github.com/millrace-io/millrace/source/memory"
)

func TestTheSDKCollectsALoadersTotals(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	src, err := memory.New(testenv.EveryType(0, 100))
	check(err)
	defer src.Close()
	loader, err := millrace.New(src, millrace.Options{BatchSize: 10, Epochs: 1})
	check(err)
	defer loader.Close()
	reader := sdk.NewManualReader()
	registration, err := metrics.Register(sdk.NewMeterProvider(sdk.WithReader(reader)).Meter("test"), loader, attribute.String("loader", "train"))
	check(err)
	for batch, err := range loader.Epoch(t.Context(), 0).All() {
		check(err)
		batch.Release()
	}

	// collect sums each counter by name and labels, and by name alone.
	collect := func() map[string]float64 {
		var collected metricdata.ResourceMetrics
		check(reader.Collect(t.Context(), &collected))
		sums := map[string]float64{}
		for _, scope := range collected.ScopeMetrics {
			for _, m := range scope.Metrics {
				counter, _ := m.Data.(metricdata.Sum[float64])
				for _, point := range counter.DataPoints {
					sums[m.Name] += point.Value
					sums[m.Name+" "+point.Attributes.Encoded(attribute.DefaultEncoder())] = point.Value
				}
			}
		}
		return sums
	}
	sums := collect()
	if sums["millrace.trainer.steps"] != 10 || sums["millrace.stage.rows loader=train,stage=read"] != 100 ||
		sums["millrace.stage.time loader=train,stage=read,state=busy"] <= 0 {
		t.Errorf("collected %v", sums)
	}
	check(registration.Unregister())
	if sums := collect(); len(sums) > 0 {
		t.Errorf("collected %v after unregistering", sums)
	}
}
