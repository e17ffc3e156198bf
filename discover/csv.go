package discover

import (
	"slices"
	"strings"
)

// parseCSV reads the tools' unquoted CSV into one map a row, keyed by column
// name in lower case. The header is the first line with one of the given
// columns. Lines of another width are warnings or errors, and are returned apart.
func parseCSV(text string, columns ...string) (rows []map[string]string, other []string, found bool) {
	var header []string
	for line := range strings.Lines(text) {
		cells := splitCells(line)
		switch {
		case strings.TrimSpace(line) == "":
		case header == nil:
			names := splitCells(strings.ToLower(line))
			if slices.ContainsFunc(names, func(name string) bool { return slices.Contains(columns, name) }) {
				header = names
			} else {
				other = append(other, line)
			}
		case len(cells) != len(header):
			other = append(other, line)
		default:
			row := make(map[string]string, len(header))
			for i, name := range header {
				row[name] = cells[i]
			}
			rows = append(rows, row)
		}
	}
	return rows, other, header != nil
}

func splitCells(line string) []string {
	cells := strings.Split(line, ",")
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	return cells
}
