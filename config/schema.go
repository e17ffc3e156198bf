package config

import (
	"cmp"
	"fmt"
	"iter"
	"reflect"
	"regexp"
	"strings"
)

// field is a place in a Config, with the key and the form that it has in a file.
type field struct {
	reflect.Value
	key string
	as  string
}

var wordBreak = regexp.MustCompile(`([a-z])([A-Z])`)

// fields lists the keys of a section.
func fields(section reflect.Value) []field {
	var all []field
	for f, v := range section.Fields() {
		key := cmp.Or(f.Tag.Get("key"), strings.ToLower(wordBreak.ReplaceAllString(f.Name, "${1}_$2")))
		if key != "-" {
			all = append(all, field{v, key, f.Tag.Get("as")})
		}
	}
	return all
}

// leaves yields every value and list under a section, by its dotted key.
func leaves(prefix string, section reflect.Value) iter.Seq2[string, field] {
	return func(yield func(string, field) bool) {
		for _, f := range fields(section) {
			key := child(prefix, f.key)
			if f.Kind() != reflect.Struct {
				if !yield(key, f) {
					return
				}
				continue
			}
			for key, f := range leaves(key, f.Value) {
				if !yield(key, f) {
					return
				}
			}
		}
	}
}

// allKeys lists the dotted keys under a type, those inside list items too.
func allKeys(prefix string, t reflect.Type) []string {
	switch t.Kind() {
	case reflect.Pointer:
		return allKeys(prefix, t.Elem())
	case reflect.Slice:
		return allKeys(prefix+"[]", t.Elem())
	case reflect.Struct:
		var keys []string
		for _, f := range fields(reflect.Zero(t)) {
			key := child(prefix, f.key)
			keys = append(append(keys, key), allKeys(key, f.Type())...)
		}
		return keys
	}
	return nil
}

func child(section, key string) string { return strings.TrimPrefix(section+"."+key, ".") }

func item(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }
