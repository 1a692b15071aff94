// Package report turns the summaries of rows into tables and a chart, and keeps
// them in a folder across runs.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shopcache/shopcache/examples/bench/harness"
)

// The files in a folder of results. The others are drawn from the first.
const (
	dataFile   = "performance.json"
	tablesFile = "performance-results.md"
	chartFile  = "performance.svg"
	pageFile   = "performance.md" // only what comes before its first section
)

const title = "# Performance\n\n"

// ErrOtherSetting means that a folder's results cannot be compared with this run's.
var ErrOtherSetting = errors.New("from another setting")

// A Plan says what a folder's results are about.
type Plan struct {
	Setting   []string // the machine and the versions
	Rows      []string // in their order; rows of other names are dropped
	Headlines []Headline
}

// Results are the latest figures of every row that has been measured in one setting.
type Results struct {
	dir  string
	plan Plan
	rows map[string]harness.Summary
}

type stored struct {
	Setting []string          `json:"setting"`
	Rows    []harness.Summary `json:"rows"`
}

// Open reads the results in dir, which it creates if need be. With ErrOtherSetting
// it also returns empty Results, which replace the folder's if they are saved.
func Open(dir string, plan Plan) (*Results, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	results := &Results{dir: dir, plan: plan, rows: map[string]harness.Summary{}}
	path := filepath.Join(dir, dataFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return results, nil
	}
	if err != nil {
		return nil, err
	}
	var earlier stored
	if err := json.Unmarshal(data, &earlier); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	if !slices.Equal(earlier.Setting, plan.Setting) {
		return results, fmt.Errorf("%s is %w; run every row, or choose another folder. It has:\n  %s",
			path, ErrOtherSetting, strings.Join(earlier.Setting, "\n  "))
	}
	for _, row := range earlier.Rows {
		if len(row.Sides) == 0 || slices.ContainsFunc(row.Sides, func(s harness.SideSummary) bool { return len(s.Figures) == 0 }) {
			return nil, fmt.Errorf("read %s: %q has no figures", path, row.Name)
		}
		if slices.Contains(plan.Rows, row.Name) {
			results.rows[row.Name] = row
		}
	}
	return results, nil
}

// Save adds a row, or replaces the one of its name, and writes the files anew.
func (r *Results) Save(row harness.Summary) error {
	r.rows[row.Name] = row
	return r.writeAll()
}

// Drop removes a row that has failed, so that its earlier figures do not pass for this run's.
func (r *Results) Drop(name string) error {
	delete(r.rows, name)
	return r.writeAll()
}

func (r *Results) writeAll() error {
	var rows []harness.Summary
	for _, name := range r.plan.Rows {
		if row, ok := r.rows[name]; ok {
			rows = append(rows, row)
		}
	}
	data, err := encode(stored{r.plan.Setting, rows})
	if err != nil {
		return err
	}
	page, err := os.ReadFile(filepath.Join(r.dir, pageFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	_, sections, found := strings.Cut(string(page), "\n## ")
	if found {
		sections = "\n## " + sections
	}
	return errors.Join(
		r.write(dataFile, data),
		r.write(tablesFile, tables(r.plan.Setting, rows)),
		r.write(chartFile, chart(headlined(r.plan.Headlines, r.rows))),
		r.write(pageFile, title+lead(r.plan.Headlines, r.rows)+sections))
}

// encode gives each row a line, so that a diff shows which were measured again.
func encode(s stored) (string, error) {
	data, err := json.Marshal(s)
	if err != nil {
		return "", err
	}
	for _, row := range s.Rows {
		line, _ := json.Marshal(row) // it has just been encoded as a part
		data = bytes.Replace(data, line, append([]byte("\n"), line...), 1)
	}
	return string(data) + "\n", nil
}

// write replaces a file in one step, so that an interrupted run loses no earlier result.
func (r *Results) write(name, text string) error {
	path := filepath.Join(r.dir, name)
	if err := os.WriteFile(path+".new", []byte(text), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// A topic is the rows whose names share the part before ": ". That part is cut off.
type topic struct {
	name string
	rows []harness.Summary
}

func byTopic(rows []harness.Summary) []topic {
	var topics []topic
	for _, row := range rows {
		name, work, _ := strings.Cut(row.Name, ": ")
		if len(topics) == 0 || topics[len(topics)-1].name != name {
			topics = append(topics, topic{name: name})
		}
		row.Name = work
		last := &topics[len(topics)-1]
		last.rows = append(last.rows, row)
	}
	return topics
}
