package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	mostChoices = 24
	longestWord = 200
)

// Suggest says what may have been meant by a word that is not known: the nearest, or else the choices.
func Suggest(word string, known []string) string {
	if near, ok := nearest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	switch {
	case len(known) == 0:
		return "there are none"
	case len(known) > mostChoices:
		return fmt.Sprintf("the choices are %s and %d more", strings.Join(known[:mostChoices], ", "), len(known)-mostChoices)
	}
	return "the choices are " + strings.Join(known, ", ")
}

var separators = strings.NewReplacer("_", "", "-", "")

func nearest(word string, known []string) (string, bool) {
	if len(word) > longestWord {
		return "", false
	}
	fold := func(s string) string { return separators.Replace(strings.ToLower(s)) }
	best, least := "", min((len(word)+1)/3, 3)+1
	for _, k := range known {
		if distance := levenshtein.ComputeDistance(fold(word), fold(k)); distance < least {
			best, least = k, distance
		}
	}
	return best, best != ""
}
