package report

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

// The chart's layout, in pixels.
const (
	chartWidth = 920
	margin     = 16
	plotLeft   = 380 // the peers' names end here
	plotRight  = 690
	lineHeight = 17
	plotTop    = 96
)

// widest is the ratio past which a bar is cut off, either way.
const widest = 16

// The chart has a background of its own, since a page's theme need not be the browser's.
const chartStyle = `<style>
svg{--paper:#fff;--ink:#1f2328;--soft:#59636e;--grid:#d8dee4;--win:#2f7fd8;--loss:#c9430a}
@media(prefers-color-scheme:dark){svg{--paper:#161b22;--ink:#e6edf3;--soft:#9ea7b3;--grid:#363d47;--win:#4493f8;--loss:#ff8a4c}}
text{font:12px system-ui,sans-serif;fill:var(--ink)}
.paper{fill:var(--paper);stroke:var(--grid)}.title{font-size:15px;font-weight:600}.work{font-weight:600}
.peer,.tick,.key{fill:var(--soft)}.peer{text-anchor:end}.tick{text-anchor:middle}
.win{fill:var(--win)}.loss{fill:var(--loss);font-weight:600}
.grid{stroke:var(--grid)}.even,.range{stroke:var(--ink)}.target{fill:var(--paper);stroke:var(--ink);stroke-width:1.5}
</style>
`

// A bar is our advantage over one peer: above 1 is better, whatever the metric.
type bar struct {
	harness.Ratio
	peer   string
	target float64 // zero for none
	missed bool
}

func newBar(side harness.SideSummary) bar {
	b := bar{Ratio: *side.Ratio, peer: side.Name, target: side.Target.Limit}
	b.missed = b.target != 0 && !side.Target.MetBy(b.Median)
	if side.Figures[0].Metric != harness.Rate { // every other metric that peers are compared by is a cost
		b.Ratio = harness.Ratio{Median: 1 / b.Median, Least: 1 / b.Greatest, Greatest: 1 / b.Least}
		if b.target != 0 {
			b.target = 1 / b.target
		}
	}
	return b
}

// position places a ratio on the logarithmic axis.
func position(ratio float64) float64 {
	share := math.Log(min(max(ratio, 1.0/widest), widest)) / math.Log(widest)
	return plotLeft + (plotRight-plotLeft)*(share+1)/2
}

type canvas struct{ strings.Builder }

func (c *canvas) text(class string, x, y float64, text string) {
	fmt.Fprintf(c, "<text class=%q x=\"%.0f\" y=\"%.0f\">%s</text>\n", class, x, y+4, html.EscapeString(text))
}

func (c *canvas) line(class string, x1, y1, x2, y2 float64) {
	fmt.Fprintf(c, "<path class=%q d=\"M%.1f %.1fL%.1f %.1f\"/>\n", class, x1, y1, x2, y2)
}

func (c *canvas) block(class string, x1, x2, y float64) {
	fmt.Fprintf(c, "<rect class=%q x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"11\"/>\n", class, min(x1, x2), y-5.5, math.Abs(x2-x1))
}

func (c *canvas) diamond(x, y float64) {
	fmt.Fprintf(c, "<path class=\"target\" d=\"M%.1f %.1fl4 5-4 5-4-5z\"/>\n", x, y-5)
}

func (c *canvas) bar(b bar, y float64) {
	fill, ink, label := "win", "", factor(b.Median)+"×"
	if b.Median < 1 {
		fill, ink, label = "loss", "loss", label+" behind"
	}
	if b.missed {
		ink, label = "loss", label+", target missed"
	}
	c.text("peer", plotLeft-10, y, b.peer)
	c.block(fill, position(1), position(b.Median), y)
	c.line("range", position(b.Least), y, position(b.Greatest), y)
	if b.target != 0 {
		c.diamond(position(b.target), y)
	}
	c.text(ink, plotRight+10, y, label)
}

func (c *canvas) heading() {
	c.text("title", margin, 24, "How many times better than each peer (log scale; below 1× is a loss)")
	const y = 50
	c.block("win", margin, margin+18, y)
	c.text("key", margin+24, y, "ahead")
	c.block("loss", 96, 114, y)
	c.text("key", 120, y, "behind")
	c.line("range", 180, y, 198, y)
	c.text("key", 204, y, "range of the rounds")
	c.diamond(346, y)
	c.text("key", 356, y, "target")
	c.text("key", 416, y, fmt.Sprintf("Times and sizes are inverted. Bars stop at %d×.", widest))
}

// grid draws the scale behind the bars between two heights. It leaves the lines with the rows' names clear.
func (c *canvas) grid(top, bottom float64) {
	for tick := 1.0 / widest; tick <= widest; tick *= 2 {
		class := "grid"
		if tick == 1 {
			class = "even"
		}
		c.line(class, position(tick), top, position(tick), bottom)
	}
}

func (c *canvas) scale(y float64) {
	c.text("tick", position(1), y, "1×")
	for tick := 2.0; tick <= widest; tick *= 2 {
		c.text("tick", position(tick), y, fmt.Sprintf("%g×", tick))
		c.text("tick", position(1/tick), y, fmt.Sprintf("1/%g", tick))
	}
}

// chart returns an SVG image with a bar for each peer of each row.
func chart(rows []harness.Summary) string {
	var c canvas
	c.heading()
	c.scale(plotTop - lineHeight)
	y := float64(plotTop)
	for _, row := range rows {
		peers := slices.DeleteFunc(slices.Clone(row.Sides), func(side harness.SideSummary) bool { return side.Ratio == nil })
		if row.Against != harness.Peers || len(peers) == 0 {
			continue
		}
		c.text("work", margin, y, row.Name)
		c.grid(y+lineHeight/2.0, y+lineHeight*(float64(len(peers))+0.5))
		for _, side := range peers {
			y += lineHeight
			c.bar(newBar(side), y)
		}
		y += lineHeight + 2
	}
	c.scale(y)
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%.0[2]f" viewBox="0 0 %[1]d %.0[2]f" role="img">
<title>The ratio of shopcache to each peer</title>
%[3]s<rect class="paper" width="100%%" height="100%%" rx="6"/>
%[4]s</svg>
`, chartWidth, y+lineHeight, chartStyle, c.String())
}
