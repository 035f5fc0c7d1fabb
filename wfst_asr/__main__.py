from wfst_asr.cli.main import main

main()
