package main

import (
	"github.com/spf13/cobra"

	"github.com/berth-gateway/berth/config"
	"github.com/berth-gateway/berth/internal/console"
	"github.com/berth-gateway/berth/internal/replay"
	"github.com/berth-gateway/berth/internal/view"
)

const mostReplayDevices = 4096

func replayCommand() *cobra.Command {
	defaults := config.Default()
	opts := replay.Options{Policy: replay.Cost, MinStay: defaults.Scheduler.MinStay, ColdWait: defaults.Timeouts.ColdWait}
	var capacity replay.Capacity
	cmd := &cobra.Command{
		Use:   "replay DIR --capacity FRACTION",
		Short: "Run a recorded trace through the planner, to size a fleet",
		Long: `Run the requests in DIR/trace.csv, for the models in DIR/models.csv, through the
real planner on virtual time. serve writes both when scheduler.record is set.`,
		Example: `  berth replay ./trace --capacity 0.25
  berth replay ./trace --capacity 24GiB --devices 4
  berth replay ./trace --capacity 25% --policy lru --instant --json`,
		Args:              takes("DIR"),
		ValidArgsFunction: completeFolders,
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Devices < 1 || opts.Devices > mostReplayDevices {
				return usageErrorf("--devices must be from 1 to %d", mostReplayDevices)
			}
			trace, err := replay.Read(args[0])
			if err != nil {
				return err
			}
			opts.DeviceBytes = capacity.DeviceBytes(trace, opts.Devices)
			report, err := replay.Run(cmd.Context(), trace, opts)
			if err != nil {
				return err
			}
			return show(cmd, report, func(c *console.Console) { view.Replay(c, report) })
		},
	}
	flags := cmd.Flags()
	flags.Var(&capacity, "capacity", "what the devices hold together, as a share of all models' size; or each one's memory, such as 24GiB")
	flags.IntVar(&opts.Devices, "devices", 1, "use `N` equal devices")
	flags.Var(&opts.Policy, "policy", "how victims are chosen: cost, which is Berth's, or lru")
	flags.BoolVar(&opts.Instant, "instant", false, "loads take no time, and requests hold nothing")
	flags.Var((*durationValue)(&opts.MinStay), "min-stay", "as scheduler.min_stay")
	flags.Var((*durationValue)(&opts.ColdWait), "cold-wait", "count a longer wait as timed out")
	jsonFlag(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("capacity"))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("policy",
		cobra.FixedCompletions([]string{string(replay.Cost), string(replay.LRU)}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}
