package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

// Header returns the setting as a list, and opens the table that [Lines] continues.
func Header(setting []string) string {
	return list(setting) + "\n" + tableLine("Work", "Side", "Median", "First side ÷ this (range)", "Target") + "|---|---|---|--:|---|\n"
}

// Lines returns a line of a Markdown table for each side of a row, with all its figures.
func Lines(row harness.Summary) string {
	var lines strings.Builder
	work := row.Name
	for _, side := range row.Sides {
		lines.WriteString(tableLine(work, side.Name, figures(side.Figures), ratio(side.Ratio), strings.Join(verdicts(side), "; ")))
		work = ""
	}
	return lines.String()
}

func list(items []string) string { return "- " + strings.Join(items, "\n- ") + "\n" }

func tableLine(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func figures(all []harness.Figure) string {
	texts := make([]string, len(all))
	for i, figure := range all {
		texts[i] = withUnit(value(figure), figure.Metric)
	}
	return strings.Join(texts, ", ")
}

// value keeps two decimals of a percentage near 100, where targets are close together.
func value(figure harness.Figure) string {
	if strings.HasPrefix(string(figure.Metric), "%") && figure.Value > 90 && figure.Value < 100 {
		return strconv.FormatFloat(figure.Value, 'f', 2, 64)
	}
	return number(figure.Value)
}

func withUnit(text string, metric harness.Metric) string {
	if strings.HasPrefix(string(metric), "%") {
		return text + string(metric)
	}
	return text + " " + string(metric)
}

func ratio(r *harness.Ratio) string {
	switch {
	case r == nil:
		return ""
	case r.Least == r.Greatest:
		return factor(r.Median) + "×"
	}
	return fmt.Sprintf("%s× (%s–%s)", factor(r.Median), factor(r.Least), factor(r.Greatest))
}

func factor(value float64) string {
	if value < 0.1 {
		return strconv.FormatFloat(value, 'f', 3, 64)
	}
	return strconv.FormatFloat(value, 'f', 2, 64)
}

const missed = "**missed**"

// verdicts lists a side's targets, and whether each was met.
func verdicts(side harness.SideSummary) []string {
	var all []string
	judge := func(bound harness.Bound, target string, value float64) {
		switch {
		case bound == harness.Bound{}:
		case bound.MetBy(value):
			all = append(all, target+": met")
		default:
			all = append(all, target+": "+missed)
		}
	}
	for _, figure := range side.Figures {
		judge(figure.Limit, withUnit(figure.Limit.String(), figure.Metric), figure.Value)
	}
	if side.Ratio != nil {
		judge(side.Target, side.Target.String()+"×", side.Ratio.Median)
	}
	return all
}

// number keeps about three digits, which is more than repeats between runs.
func number(value float64) string {
	switch size := math.Abs(value); {
	case size >= 1e6:
		return number(value/1e6) + "M"
	case size >= 1e4:
		return number(value/1e3) + "k"
	case size >= 100 || size == math.Trunc(size):
		return strconv.FormatFloat(value, 'f', 0, 64)
	case size >= 10:
		return strconv.FormatFloat(value, 'f', 1, 64)
	default:
		return strconv.FormatFloat(value, 'f', 2, 64)
	}
}
