// Package suggest finds what a mistyped word may have meant.
package suggest

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known word most like word, and whether it is near enough
// to be a slip or an abbreviation.
func Nearest(word string, known []string) (nearest string, near bool) {
	word = strings.ToLower(word)
	best := -1
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		distance := levenshtein.ComputeDistance(word, lower)
		if len(word) >= 3 && strings.Contains(lower, word) {
			distance = min(distance, 2)
		}
		if best < 0 || distance < best {
			nearest, best = candidate, distance
		}
	}
	return nearest, best >= 0 && best < len(word) && best <= max(2, len(nearest)/3)
}
