package monitoring

import (
	"encoding/json"
	"image"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/proctest"
)

type dashboard struct {
	Templating struct {
		List []struct{ Type, Query string }
	}
	Panels []struct {
		ID          int
		Type, Title string
		GridPos     struct{ X, Y, W, H int }
		Targets     []struct{ Expr, LegendFormat string }
	}
}

func read(t *testing.T, file string) []byte {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return text
}

func readDashboard(t *testing.T) (d dashboard) {
	require.NoError(t, json.Unmarshal(read(t, "dashboard.json"), &d))
	require.NotEmpty(t, d.Panels)
	return d
}

// find returns the first group of each match.
func find(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func alertNames(t *testing.T) []string {
	names := find(`- alert: Shopcache(\w+)`, string(read(t, "alerts.yml")))
	require.NotEmpty(t, names)
	return names
}

func TestAlertsFireAndClear(t *testing.T) {
	t.Parallel()
	promtool := proctest.Find(t, "promtool")
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "alerts_test.yml"}} {
		output, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput()
		assert.NoError(t, err, "%s", output)
	}
}

func TestEachAlertHasACaseAndAdvice(t *testing.T) {
	t.Parallel()
	names := alertNames(t)
	assert.Subset(t, find(`alertname="Shopcache(\w+)"`, string(read(t, "alerts_test.yml"))), names)
	section := find(`(?s)\n## Alerts\n(.*?)\n## `, string(read(t, "../../docs/operations.md")))
	require.Len(t, section, 1)
	assert.Equal(t, names, find("\n\\| `(\\w+)` \\|", section[0]))
}

func TestPanelsKeepApart(t *testing.T) {
	t.Parallel()
	const columns = 24
	places := map[int]image.Rectangle{}
	for _, panel := range readDashboard(t).Panels {
		at := panel.GridPos
		place := image.Rect(at.X, at.Y, at.X+at.W, at.Y+at.H)
		assert.False(t, place.Empty() || place.Max.X > columns, "%s is off the grid", panel.Title)
		assert.NotContains(t, places, panel.ID)
		for id, other := range places {
			assert.False(t, place.Overlaps(other), "%s covers panel %d", panel.Title, id)
		}
		places[panel.ID] = place
	}
}
