package main

import (
	_ "embed"
	"encoding/json"
	htmltemplate "html/template"
	"io"
	"strings"
	"text/tabwriter"
	"text/template"

	"github.com/dustin/go-humanize"
)

var (
	//go:embed report.txt.tmpl
	textSource string
	//go:embed report.html.tmpl
	htmlSource string

	functions = template.FuncMap{
		"count": humanize.Comma, "size": size, "plural": plural, "percent": percent, "span": span,
		"repairLine": repairLine, "planLine": planLine, "memoryLine": memoryLine, "hotSource": hotSource,
		"join": strings.Join, "upper": strings.ToUpper,
	}
	textReport = template.Must(template.New("text").Funcs(functions).Parse(textSource))
	htmlReport = htmltemplate.Must(htmltemplate.New("html").Funcs(functions).Parse(htmlSource))
)

// writeText relies on the audit, whose text has no tab, line break or escape code.
func writeText(w io.Writer, v view) error {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if err := textReport.Execute(columns, v); err != nil {
		return err
	}
	return columns.Flush()
}

func writeJSON(w io.Writer, v view) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}

func writeHTML(w io.Writer, v view) error { return htmlReport.Execute(w, v) }
