package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

// shortestSecret spares values such as "1" and "info", whose removal would garble messages.
const shortestSecret = 8

// reference matches an escape, a whole reference, or the start of a broken one.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^{}]*)?\})?`)

// variables holds the names of the environment variables that a config has used, by value.
type variables map[string]string

// expand replaces ${NAME} and ${NAME:-default}. What it puts in is not expanded again.
func (v variables) expand(text string) (string, error) {
	var failure error
	expanded := reference.ReplaceAllStringFunc(text, func(match string) string {
		value, err := v.lookUp(match)
		failure = cmp.Or(failure, err)
		return value
	})
	return expanded, failure
}

func (v variables) lookUp(match string) (string, error) {
	switch match {
	case "$${":
		return "${", nil
	case "${":
		return "", errors.New("write a variable as ${NAME} or ${NAME:-default}, and a plain ${ as $${")
	}
	name, fallback, hasFallback := strings.Cut(match[2:len(match)-1], ":-")
	switch value := getenv(name); {
	case value != "":
		v[value] = name
		return value, nil
	case hasFallback:
		return fallback, nil
	}
	return "", fmt.Errorf("the environment variable %s is not set; export it, or give a default as in ${%[1]s:-value}", name)
}

// getenv drops the line ending that a value brings from a secret's file or a CRLF env file.
func getenv(name string) string { return strings.TrimRight(os.Getenv(name), "\r\n") }

// conceal puts each variable's name in the place of its value.
func (v variables) conceal(message string) string {
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	for _, value := range slices.SortedFunc(maps.Keys(v), longestFirst) {
		if len(value) >= shortestSecret {
			message = strings.ReplaceAll(message, value, "${"+v[value]+"}")
		}
	}
	return message
}
