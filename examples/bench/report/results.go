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

// The files in a folder of results. The last two are drawn from the first.
const (
	dataFile   = "performance.json"
	tablesFile = "performance.md"
	chartFile  = "performance.svg"
)

// Results are the latest figures of every row that has been measured in one setting.
type Results struct {
	dir     string
	preface string // what the page has above its tables
	order   []string
	setting []string
	rows    map[string]harness.Summary
}

type stored struct {
	Setting []string          `json:"setting"`
	Rows    []harness.Summary `json:"rows"`
}

// Open reads the results in dir, which it creates if need be. The setting describes
// the machine and the versions, and results from another are refused. Rows are
// written in the order of the names, and rows of other names are dropped.
func Open(dir string, setting, names []string) (*Results, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	page, err := os.ReadFile(filepath.Join(dir, tablesFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	preface, _, _ := strings.Cut(string(page), heading)
	results := &Results{dir: dir, preface: preface, order: names, setting: setting, rows: map[string]harness.Summary{}}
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
	if !slices.Equal(earlier.Setting, setting) {
		return nil, fmt.Errorf("%s is from another setting; remove it, or choose another folder. It has:\n  %s",
			path, strings.Join(earlier.Setting, "\n  "))
	}
	for _, row := range earlier.Rows {
		if len(row.Sides) == 0 || slices.ContainsFunc(row.Sides, func(s harness.SideSummary) bool { return len(s.Figures) == 0 }) {
			return nil, fmt.Errorf("read %s: %q has no figures", path, row.Name)
		}
		results.rows[row.Name] = row
	}
	return results, nil
}

// Save adds a row, or replaces the one of its name, and writes all but the preface anew.
func (r *Results) Save(row harness.Summary) error {
	r.rows[row.Name] = row
	var rows []harness.Summary
	for _, name := range r.order {
		if row, ok := r.rows[name]; ok {
			rows = append(rows, row)
		}
	}
	data, err := encode(stored{r.setting, rows})
	if err != nil {
		return fmt.Errorf("%s: %w", row.Name, err)
	}
	return errors.Join(r.write(dataFile, data), r.write(tablesFile, r.preface+tables(r.setting, rows)), r.write(chartFile, chart(rows)))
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
