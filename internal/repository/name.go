package repository

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxNameBytes = 255 // a folder's, on any common file system

// CheckName refuses names that could leave the repository or that Triton mishandles.
func CheckName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("the model's name is empty")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the model's name has %d bytes; a folder's can have %d", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("model name %q has a character that is not printable", name)
	case name == "." || strings.ContainsAny(name, `/\`) || !filepath.IsLocal(name):
		return fmt.Errorf("model name %q is a path; give the name of one folder in the repository", name)
	}
	return nil
}

// litter is what tools and file systems leave among users' folders.
var litter = []string{"__pycache__", "__MACOSX", "lost+found", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }

func isModelName(name string) bool {
	return CheckName(name) == nil && !isHidden(name) && !slices.Contains(litter, name)
}
