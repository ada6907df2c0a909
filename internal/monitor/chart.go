package monitor

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const (
	chartPoints = 120
	// chartSize is the width and height of the SVG view box, which the page scales to fit.
	chartSize = 100
)

// chart is a time series prepared for rendering.
type chart struct {
	Title, Unit string
	Latest      float64
	AxisMax     float64
	Span        time.Duration
	// Points is empty if the series has fewer than two values.
	Points string
}

func newChart(title, unit string, values []float64, span time.Duration) chart {
	c := chart{Title: title, Unit: unit, Span: span}
	var peak float64
	for _, value := range values {
		c.Latest = value
		peak = max(peak, value)
	}
	c.AxisMax = roundUp(peak)
	if len(values) < 2 {
		return c
	}
	points := make([]string, len(values))
	for i, value := range values {
		points[i] = fmt.Sprintf("%.1f,%.1f", chartSize*float64(i)/float64(len(values)-1), chartSize*(1-value/c.AxisMax))
	}
	c.Points = strings.Join(points, " ")
	return c
}

// roundUp rounds value up to one significant digit, and to at least 1.
func roundUp(value float64) float64 {
	value = max(value, 1)
	step := math.Pow10(int(math.Log10(value)))
	return math.Ceil(value/step) * step
}
