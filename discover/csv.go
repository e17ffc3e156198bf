package discover

import (
	"slices"
	"strings"
)

// csvTable is the tools' CSV, in which nothing is ever quoted.
type csvTable struct {
	// rows are keyed by column name, in lower case and without a "[unit]".
	rows []map[string]string
	// stray are lines after the header that have commas, but not as many.
	stray []string
}

// parseCSV takes the first line with one of the given columns as the header, so
// warnings may come before it.
func parseCSV(text string, columns ...string) (table csvTable, ok bool) {
	var header []string
	for line := range strings.Lines(text) {
		cells := splitCells(line, ",")
		if spaced := splitCells(line, ", "); len(spaced) == len(header) {
			cells = spaced // a bare comma is then part of a value
		}
		switch names := columnNames(cells); {
		case slices.ContainsFunc(names, func(name string) bool { return slices.Contains(columns, name) }):
			header = names
		case header == nil || strings.TrimSpace(line) == "":
		case len(cells) == len(header):
			row := make(map[string]string, len(header))
			for i, name := range header {
				row[name] = cells[i]
			}
			table.rows = append(table.rows, row)
		case len(cells) > 1:
			table.stray = append(table.stray, line)
		}
	}
	return table, header != nil
}

func splitCells(line, separator string) []string {
	cells := strings.Split(line, separator)
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}

func columnNames(cells []string) []string {
	names := make([]string, len(cells))
	for i, cell := range cells {
		names[i], _, _ = strings.Cut(strings.ToLower(cell), " [")
	}
	return names
}
