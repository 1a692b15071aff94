package harness

// A Summary is what is kept of a [Result].
type Summary struct {
	Name    string        `json:"name"`
	Note    string        `json:"note,omitzero"`
	Against Comparison    `json:"against,omitzero"`
	Rounds  int           `json:"rounds"`
	Sides   []SideSummary `json:"sides"`
}

// A SideSummary holds one side's medians, the row's Metric first.
type SideSummary struct {
	Name    string   `json:"name"`
	Figures []Figure `json:"figures"`
	Ratio   *Ratio   `json:"ratio,omitzero"` // the first side's over this one's
	Target  Bound    `json:"target,omitzero"`
}

// A Figure is a median, and the limit on it if there is one.
type Figure struct {
	Metric Metric  `json:"metric"`
	Value  float64 `json:"value"`
	Limit  Bound   `json:"limit,omitzero"`
}

// Summary reduces the rounds to medians and ratios.
func (r Result) Summary() Summary {
	summary := Summary{Name: r.Row.Name, Note: r.Row.Note, Against: r.Row.Against, Rounds: len(r.Turns[0])}
	for i, side := range r.Row.Sides {
		kept := SideSummary{Name: side.Name, Target: side.Target}
		for _, metric := range r.Row.metrics() {
			figure := Figure{Metric: metric, Value: median(r.series(i, metric))}
			if i == 0 {
				figure.Limit = r.Row.Limits[metric]
			}
			kept.Figures = append(kept.Figures, figure)
		}
		if r.Row.dividesBy(i) {
			kept.Ratio = new(compare(r.series(0, r.Row.Metric), r.series(i, r.Row.Metric)))
		}
		summary.Sides = append(summary.Sides, kept)
	}
	return summary
}
