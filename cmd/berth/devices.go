package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-gateway/berth/discover"
	"github.com/berth-gateway/berth/internal/devicetable"
)

func devicesCommand() *cobra.Command {
	var (
		opts   discover.Options
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "devices",
		Short: "List this host's GPUs, processors and free memory",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Root != "" {
				if _, err := os.ReadDir(opts.Root); err != nil {
					return fmt.Errorf("--root must be a directory that holds sys or proc: %w", err)
				}
			}
			d := discover.New(opts)
			info := d.SystemInfo(cmd.Context())
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			// The Discoverer is not closed: exiting does that, without waiting for a stuck driver.
			if asJSON {
				enc := json.NewEncoder(cmd.OutOrStdout())
				enc.SetIndent("", "  ")
				enc.SetEscapeHTML(false)
				return enc.Encode(info)
			}
			return devicetable.Write(cmd.OutOrStdout(), info)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&opts.Root, "root", "", "read /sys and /proc under `DIR`")
	cmd.Flags().DurationVar(&opts.Timeout, "timeout", discover.DefaultTimeout, "how long each source may take")
	return cmd
}
