package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// confirmation gives a destructive command the flag --yes, and returns a function that asks unless it is set.
func confirmation(command *cobra.Command) func(question string) error {
	yes := command.Flags().BoolP("yes", "y", false, "do not ask first")
	return func(question string) error {
		if *yes {
			return nil
		}
		fmt.Fprintf(command.ErrOrStderr(), "%s [y/N] ", question)
		answers := make(chan string, 1)
		go func() {
			answer, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n') // no answer is a no
			answers <- strings.ToLower(strings.TrimSpace(answer))
		}()
		select {
		case answer := <-answers:
			if answer == "y" || answer == "yes" {
				return nil
			}
		case <-command.Context().Done():
		}
		return errors.New("nothing was changed; pass --yes to go ahead without the question")
	}
}
